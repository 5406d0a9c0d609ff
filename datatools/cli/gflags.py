"""Reads a command line as Caffe's programs do: `-flag value`, `--flag=value`, `--noflag`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

# Logs go to standard error anyway, so scripts may keep these.
_IGNORED_FLAGS = {"logtostderr": False, "alsologtostderr": False}


def parse_flags(
    argv: Sequence[str], defaults: Mapping[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """Parse a gflags command line, in which flags may come anywhere.

    Args:
        argv: The tokens after the command's name.
        defaults: The default of each flag, which also gives its type.

    Returns:
        The positional arguments, and the value of each flag.

    Raises:
        click.UsageError: A flag is unknown, or its value is missing or invalid.
    """
    flags, remaining_tokens = {**_IGNORED_FLAGS, **defaults}, iter(argv)
    arguments: list[str] = []
    for token in remaining_tokens:
        if token == "--":
            arguments += remaining_tokens
        elif not token.startswith("-") or token == "-":
            arguments.append(token)
        else:
            name, equals, value = token.removeprefix("-").removeprefix("-").partition("=")
            name = name.replace("-", "_")
            if name in ("h", "help"):
                context = click.get_current_context()
                click.echo(context.get_help())
                context.exit()
            if name.startswith("no") and isinstance(flags.get(name[2:]), bool) and not equals:
                name, equals, value = name[2:], "=", "false"
            if name not in flags:
                known_flags = ", ".join(f"--{flag}" for flag in defaults) or "none"
                raise click.UsageError(f"there is no flag {token}; the flags are: {known_flags}")
            text: str | None = value
            if not equals:
                text = "true" if isinstance(flags[name], bool) else next(remaining_tokens, None)
            if text is None:
                raise click.UsageError(f"{token} needs a value")
            try:
                flags[name] = click.types.convert_type(type(flags[name]))(text)
            except click.BadParameter as error:
                raise click.BadParameter(error.message, param_hint=f"--{name}") from None
    return arguments, {name: flags[name] for name in defaults}


def register_command(
    group: click.Group, usage: str, **defaults: Any
) -> Callable[[Callable[..., None]], click.Command]:
    """Return a decorator that adds a function to `group` as a gflags command.

    Args:
        group: The parent command.
        usage: The positional arguments, with optional ones in brackets, such as "DB [OUT]".
        **defaults: The default of each flag.
    """

    def decorate_function(function: Callable[..., None]) -> click.Command:
        def run_command(argv: tuple[str, ...]) -> None:
            arguments, flags = parse_flags(argv, defaults)
            max_count = len(usage.split())
            if not max_count - usage.count("[") <= len(arguments) <= max_count:
                raise click.UsageError(
                    f"expected {usage or 'only flags'}, and got {len(arguments)} arguments"
                )
            function(*arguments, **flags)

        flags = (f"  --{name}={str(value).lower()}" for name, value in defaults.items())
        click_command = click.Command(
            function.__name__,
            callback=run_command,
            params=[
                click.Argument(["argv"], metavar=usage or " ", nargs=-1, type=click.UNPROCESSED)
            ],
            help=function.__doc__,
            epilog="\b\nFlags, with their defaults:\n" + "\n".join(flags) if defaults else None,
            options_metavar="[FLAGS]" if defaults else "",
            add_help_option=False,
            context_settings={"ignore_unknown_options": True},
        )
        group.add_command(click_command)
        return click_command

    return decorate_function
