"""ResNet-18 with published ImageNet weights names a photograph, and draws the saliency of its answer."""

import json
from pathlib import Path

import numpy as np

import nn
from autograd import Tensor


def conv(n_in, n_out, size, stride=1):
    return nn.Conv2d(n_in, n_out, size, stride, padding=size // 2, bias=False)


class Block(nn.Module):
    def __init__(self, n_in, n_out, stride):
        self.conv1, self.bn1 = conv(n_in, n_out, 3, stride), nn.BatchNorm2d(n_out)
        self.conv2, self.bn2 = conv(n_out, n_out, 3), nn.BatchNorm2d(n_out)
        self.downsample = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(conv(n_in, n_out, 1, stride), nn.BatchNorm2d(n_out))

    def forward(self, x):
        change = self.bn2(self.conv2(nn.relu(self.bn1(self.conv1(x)))))
        return nn.relu(self.downsample(x) + change)


def stage(n_in, n_out):
    return nn.Sequential(Block(n_in, n_out, stride=n_out // n_in), Block(n_out, n_out, stride=1))


class ResNet18(nn.Module):
    def __init__(self):
        self.conv1, self.bn1 = conv(3, 64, 7, stride=2), nn.BatchNorm2d(64)
        self.layer1, self.layer2 = stage(64, 64), stage(64, 128)
        self.layer3, self.layer4 = stage(128, 256), stage(256, 512)
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.max_pool2d(nn.relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


if __name__ == "__main__":
    from huggingface_hub import hf_hub_download
    from matplotlib.figure import Figure
    from PIL import Image
    from sklearn.datasets import load_sample_image

    model = nn.load(ResNet18(), hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")).eval()
    photo = np.asarray(Image.fromarray(load_sample_image("china.jpg")[:, :427]).resize((224, 224)))
    x = np.moveaxis((photo / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], -1, 0)[None]

    x = Tensor(x, requires_grad=True)
    logits = model(x)[0]
    best = logits.data.argmax()
    logits[best].backward()
    saliency = abs(x.grad[0]).max(0)

    # The weights come without the names of ImageNet's classes, which this other model's settings list.
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())["id2label"]
    title = f"{names[str(best)]}: {nn.softmax(logits.data)[best]:.0%}"

    figure = Figure(figsize=(9, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, subplot_kw={"xticks": [], "yticks": []})
    left.imshow(photo)
    left.set_title(title)
    right.imshow(saliency, cmap="inferno", vmax=np.quantile(saliency, 0.995))
    right.set_title("how much each pixel moves that logit")
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/resnet.png")
    print(f"{title}\nwrote out/resnet.png")
