"""What the package raises, besides the ConnectionError of an answer that is cut short."""


class FirsthandError(Exception):
    """The daemon refused a call. `code` is the API's own, such as `not_found`."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, code, message)
        self.status, self.code, self.message = status, code, message

    def __str__(self) -> str:
        return self.message


class AttestationError(Exception):
    """A statement is not signed by a trusted key, or is not about what it should be."""
