"""Text that arrives in pieces from an iterator that blocks, such as a pipe or a language model's client."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator


@contextlib.contextmanager
def following(
    pieces: Iterable[str], on_piece: Callable[[str | None], object], on_error: Callable[[BaseException], object]
) -> Iterator[None]:
    """Both are called on a thread of its own, until the block ends. The last piece is None."""
    is_over = threading.Event()

    def follow() -> None:
        try:
            for piece in pieces:
                if is_over.is_set():
                    return
                on_piece(checked(piece))
            on_piece(None)
        except BaseException as error:
            on_error(error)

    # A daemon, since nothing can interrupt its wait for the next piece.
    threading.Thread(target=follow, name="voxwire-text", daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def checked(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"text must be str, not {type(text).__name__}")
    return text
