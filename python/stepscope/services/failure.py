"""How a service says what went wrong."""


class ServiceError(Exception):
    """Its message is shown to the user, so it must hold no secret. A transient failure is worth another try."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


def describe(error: BaseException) -> str:
    """A system error's cause, and no more than the kind of any other, whose text may quote a URL."""
    return error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
