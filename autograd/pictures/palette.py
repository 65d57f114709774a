"""Colours. The hues are from Okabe and Ito's set for colour-blind readers, and none is the only cue."""

# role: (on a light page, on a dark page). No two roles share a light colour: an SVG finds them by it.
COLOURS = {
    "page": ("#ffffff", "#0d1117"),
    "text": ("#1b1f24", "#e9edf2"),
    "muted": ("#545d68", "#b3bdc9"),
    "arrow": ("#6b7480", "#8f99a6"),
    "gradient": ("#a83f00", "#ffb27a"),
    "parameter": ("#d3e9fa", "#0f3557"),
    "parameter edge": ("#0072b2", "#56b4e9"),
    "data": ("#fdf0b8", "#3d3306"),
    "data edge": ("#a87800", "#e0c341"),
    "intermediate": ("#fefefe", "#171c24"),
    "intermediate edge": ("#7d8793", "#7f8a97"),
    "operation": ("#2f3a48", "#cdd6e1"),
    "operation text": ("#fdfdfd", "#11161d"),
    "layer": ("#d5f2e7", "#0b382c"),
    "layer edge": ("#007a59", "#3ecfa3"),
    "derivative": ("#fff0e5", "#38200f"),
    "box": ("#f3f8f6", "#111d1d"),
    "box edge": ("#8fb8aa", "#3d6b5d"),
    "fold": ("#eef0f3", "#232a34"),
    "fold edge": ("#59626d", "#a4aebb"),
    "fault": ("#c4003c", "#ff8fa8"),
    "vanishing": ("#53379b", "#bfa8ff"),
    "flag text": ("#fcfcfc", "#14101a"),
}

LIGHT = {role: light for role, (light, _) in COLOURS.items()}
DARK = {role: dark for role, (_, dark) in COLOURS.items()}
