"""Errors that a user can act on."""

from datatools.errors import DemitasseError


class RecipeError(DemitasseError):
    """A recipe is missing or invalid, or is incompatible with its data."""


class RunError(DemitasseError):
    """A run directory is missing or damaged, or conflicts with the requested run."""


class DivergedError(DemitasseError):
    """The loss or the weights are not finite. The run retains its last finite checkpoint."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, which has written a checkpoint."""
