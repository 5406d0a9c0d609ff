"""A pretrained backbone in PyTorch: logistic regression on frozen features, or full fine-tuning.

DIRECTORY has `train/<class>/` and `test/<class>/`. It needs timm, transformers and
scikit-learn, and prints JSON.
"""

import json
import time
from importlib import import_module
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import click
import torch

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BATCH_SIZE = 16
_PASS_BATCH_COUNT = 6
_HEAD_RATE = 5e-3


class _ClassToken(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = import_module("transformers").AutoModel.from_pretrained(name)
        self.num_features = self.model.config.hidden_size

    def forward(self, images: Any) -> Any:
        return self.model(images).pooler_output


def load_encoder(name: str) -> Any:
    if not name.startswith("timm/"):
        return _ClassToken(name).eval()
    model = import_module("timm").create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
    return model.eval().to(memory_format=torch.channels_last)


def create_loader(directory: Path, size: int, *, training: bool = False) -> Any:
    vision = import_module("torchvision")
    transforms = vision.transforms
    steps = [transforms.Resize(size, transforms.InterpolationMode.BICUBIC)]
    steps += [transforms.CenterCrop(size), *[transforms.RandomHorizontalFlip()] * training]
    steps += [transforms.ToTensor(), transforms.Normalize(_MEAN, _STD)]
    images = vision.datasets.ImageFolder(directory, transforms.Compose(steps))
    return torch.utils.data.DataLoader(images, _BATCH_SIZE, shuffle=training)


@torch.inference_mode()
def compute_outputs(model: Any, batches: Any) -> tuple[Any, Any]:
    pairs = [(model(x.to(memory_format=torch.channels_last)), labels) for x, labels in batches]
    outputs, labels = (torch.cat(column).numpy() for column in zip(*pairs, strict=True))
    return outputs, labels


def time_pass(encoder: Any, size: int) -> dict[str, float]:
    batch = torch.rand(_BATCH_SIZE, 3, size, size), torch.zeros(_BATCH_SIZE)
    compute_outputs(encoder, [batch])
    start = time.perf_counter()
    compute_outputs(encoder, [batch] * _PASS_BATCH_COUNT)
    return {"seconds": (time.perf_counter() - start) / (_BATCH_SIZE * _PASS_BATCH_COUNT)}


def train_probe(encoder: Any, size: int, directory: Path) -> dict[str, float]:
    (train, train_labels), (test, test_labels) = (
        compute_outputs(encoder, create_loader(directory / split, size))
        for split in ("train", "test")
    )
    scaler = import_module("sklearn.preprocessing").StandardScaler().fit(train)
    head = import_module("sklearn.linear_model").LogisticRegression(C=0.1, max_iter=1000)
    head.fit(scaler.transform(train), train_labels)
    return {"test_accuracy": head.score(scaler.transform(test), test_labels)}


def train_all_layers(
    encoder: Any, size: int, directory: Path, epochs: float, rate: float, frozen_norm: bool
) -> dict[str, float]:
    torch.manual_seed(0)
    loader = create_loader(directory / "train", size, training=True)
    feature_count = getattr(encoder, "head_hidden_size", encoder.num_features)
    head = torch.nn.Linear(feature_count, len(loader.dataset.classes))
    torch.nn.init.zeros_(head.weight)  # so that the first gradients do not disturb the backbone
    model = torch.nn.Sequential(encoder, head).train(not frozen_norm)
    groups = [{"params": encoder.parameters()}, {"params": head.parameters()}]
    optimizer = torch.optim.AdamW(groups, fused=True)
    step_count = round(epochs * len(loader))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [rate, _HEAD_RATE], step_count)
    for images, labels in islice(chain.from_iterable(repeat(loader)), step_count):
        optimizer.zero_grad()
        logits = model(images.to(memory_format=torch.channels_last))
        torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1).backward()
        optimizer.step()
        schedule.step()
    logits, labels = compute_outputs(model.eval(), create_loader(directory / "test", size))
    return {"test_accuracy": float((logits.argmax(1) == labels).mean())}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("job", type=click.Choice(["pass", "probe", "finetune"]))
@click.argument("backbone")
@click.argument("size", type=int)
@click.argument("directory", type=click.Path(path_type=Path), default=".")
@click.option("--epochs", default=2.0, help="For finetune.")
@click.option("--rate", default=3e-4, help="The backbone's highest learning rate in finetune.")
@click.option("--frozen-norm", is_flag=True, help="Keep the batch-norm statistics in finetune.")
def main(job: str, backbone: str, size: int, directory: Path, **finetune_options: Any) -> None:
    encoder = load_encoder(backbone)
    if job == "pass":
        report = time_pass(encoder, size)
    elif job == "probe":
        report = train_probe(encoder, size, directory)
    else:
        report = train_all_layers(encoder, size, directory, **finetune_options)
    click.echo(json.dumps(report))


if __name__ == "__main__":
    main()
