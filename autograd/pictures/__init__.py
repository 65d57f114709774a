"""`draw`: a graph as a picture, or as a page that steps through it."""
