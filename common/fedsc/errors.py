"""The errors that fedsc raises on purpose. Their text names the cause and the cure."""


class FedSCError(Exception):
    """A failure that the user can read as it is, with no traceback. The command line exits with 1."""


class InputError(FedSCError, ValueError):
    """Wrong input or usage. The command line exits with 2."""
