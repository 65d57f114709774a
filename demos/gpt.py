"""A small GPT learns to go on with Python's own manual, a character at a time."""

from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from matplotlib.figure import Figure

import nn

CONTEXT, WIDTH, F32 = 32, 64, np.float32


class Block(nn.Module):
    def __init__(self):
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, dtype=F32), nn.LayerNorm(WIDTH, dtype=F32)
        self.attention = nn.MultiheadAttention(WIDTH, 4, batch_first=True, dtype=F32)
        self.mlp = nn.MLP([WIDTH, 4 * WIDTH, WIDTH], nn.GELU(), dtype=F32)

    def attend(self, x, **options):
        x = self.norm1(x)
        return self.attention(x, x, x, is_causal=True, **options)

    def forward(self, x):
        x = x + self.attend(x, need_weights=False)[0]
        return x + self.mlp(self.norm2(x))


class GPT(nn.Module):
    def __init__(self, vocabulary):
        self.tokens = nn.Embedding(vocabulary, WIDTH, dtype=F32)
        self.positions = nn.Embedding(CONTEXT, WIDTH, dtype=F32)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Sequential(nn.LayerNorm(WIDTH, dtype=F32), nn.Linear(WIDTH, vocabulary, dtype=F32))

    def embed(self, tokens):
        return self.tokens(tokens) + self.positions(np.arange(tokens.shape[1]))

    def forward(self, tokens):
        return self.head(self.blocks(self.embed(tokens)))


def encode(text):
    return np.searchsorted(alphabet, list(text))


def go_on(text, length=160, temperature=0.6):
    for _ in range(length):
        logits = nn.predict(model, encode(text[-CONTEXT:])[None])[0, -1]
        text += alphabet[
            np.argmax(logits / temperature + rng.gumbel(size=len(logits)))
        ]  # a draw from softmax
    return text


nn.seed(0)
rng = np.random.default_rng(0)
paragraphs = dict.fromkeys("\n\n".join(topics.values()).split("\n\n"))  # each once: the topics overlap
text = " ".join(word for word in " ".join(paragraphs).split() if any(map(str.isalnum, word)))
alphabet = np.array(sorted(set(text)))
windows = np.lib.stride_tricks.sliding_window_view(encode(text), CONTEXT + 1)[::CONTEXT]
train, held_out = nn.split(windows[:, :-1], windows[:, 1:], validation=0.05, test=0, stratify=False)

model, epochs = GPT(len(alphabet)), 6
rate = nn.schedules.warmup(nn.schedules.cosine(0.01, epochs * len(train[0]) // 32), 50)
history = nn.fit(model, *train, validation=held_out, optimizer=nn.AdamW, lr=rate, clip=1.0, epochs=epochs)
print(f"held-out loss {history.final_val_loss:.2f}; by frequencies alone {history.val_baseline:.2f}")
for prompt in ("The class ", "If an exception ", "Return a "):
    print(f"\n{go_on(prompt)}")

figure = Figure(figsize=(11, 5), layout="constrained")
curve, looks = figure.subplots(1, 2)
curve.plot(
    range(1, epochs + 1), np.transpose([history.loss, history.val_loss]), label=["training", "held out"]
)
curve.set(title="loss per character", xlabel="epoch")
curve.legend()
phrase = "the value of the object"
_, weights = model.blocks[1].attend(model.blocks[0](model.embed(encode(phrase)[None])))
looks.imshow(weights.data[0], cmap="Blues")
looks.set(title="where each character looks, in the second block")
looks.set_xticks(range(len(phrase)), list(phrase))
looks.set_yticks(range(len(phrase)), list(phrase))

Path("out").mkdir(exist_ok=True)
figure.savefig("out/gpt.png")
print("\nwrote out/gpt.png")
