"""Options that several commands share."""

import ast
from collections.abc import Callable
from typing import Any

import click

from trainer.config.device_options import OPTION_CHOICES

_KEYWORD_VALUES = {"true": True, "false": False, "none": None, "null": None}


def split_assignment(text: str, expected_form: str) -> tuple[str, str]:
    """Return the two sides of `KEY=VALUE`, or raise `BadParameter` with `expected_form`."""
    key, separator, value = (part.strip() for part in text.partition("="))
    if not key or not separator:
        raise click.BadParameter(f'"{text}" is not {expected_form}')
    return key, value


def parse_value(text: str) -> Any:
    """Return a Python literal's value, that of `true`, `false` or `none`, or else `text`."""
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return _KEYWORD_VALUES.get(text.lower(), text)


def _parse_overrides_option(
    _context: click.Context, _parameter: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, Any]:
    pairs = (split_assignment(text, "KEY=VALUE") for text in assignments)
    return {key: parse_value(value) for key, value in pairs}


set_option = click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parse_overrides_option,
    help="Change a field of the recipe, such as schedule.base=0.02. May be repeated.",
)
data_option = click.option(
    "--data",
    metavar="NAME|DIR",
    help="A catalog name, a data set, an LMDB or train=PATH,test=PATH, in place of the recipe's.",
)
seed_option = click.option(
    "--seed", metavar="N", type=click.IntRange(0, 2**32 - 1), help="Replace the recipe's seed."
)
weights_option = click.option(
    "--weights", metavar="FILE", help="Start from a run, a Keras file or a caffemodel."
)
cluster_option = click.option(
    "--cluster",
    type=click.Choice(["slurm", "none"], case_sensitive=False),
    help="In a Slurm step of several tasks: join them as workers, or train alone.",
)
trust_option = click.option(
    "--trust-recipe",
    is_flag=True,
    help="Run its recipe.py, for your own layers or transforms.",
)


def add_length_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --steps and --epochs."""
    steps_option = click.option(
        "--steps", metavar="N", type=click.IntRange(1), help="Train for this many steps."
    )
    epochs_option = click.option(
        "--epochs", metavar="N", type=click.FloatRange(0.001), help="Or this many epochs."
    )
    return steps_option(epochs_option(command))


def add_device_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --engine, --device, --replicas, --precision and --tuning."""
    help_texts = {
        "tuning": "Make the engine's choices for this device.  [default: the one in use]",
        "precision": "auto takes 16 bits for convolutional nets, where the device is fast at it.",
        "engine": "jax needs the jax extra.  [default: tensorflow]",
        "device": "auto takes a GPU if there is one.",
    }
    text = "Divide each batch among N GPUs, or N logical CPUs.  [default: 1]"
    command = click.option("--replicas", metavar="N", type=click.IntRange(1), help=text)(command)
    for name, text in help_texts.items():
        choice_type = click.Choice(OPTION_CHOICES[name], case_sensitive=False)
        default = None if name == "engine" else "auto"
        command = click.option(f"--{name}", type=choice_type, default=default, help=text)(command)
    return command
