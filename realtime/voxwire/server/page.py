"""The web page and the JavaScript client."""

import mimetypes
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

_PACKAGE = Path(__file__).parent.parent
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; media-src 'self' blob:; object-src 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
}


def page_routes() -> list[Route]:
    # A wheel carries the folder inside the package, and a checkout has it at the top.
    folder = _PACKAGE / "web" if (_PACKAGE / "web").is_dir() else _PACKAGE.parent.parent / "web"
    files = {f"/{file.relative_to(folder).as_posix()}": file for file in folder.rglob("*") if file.is_file()}

    def route(path: str, file: Path) -> Route:
        # Windows' registry can call JavaScript plain text, which browsers refuse as a module.
        kind = "text/javascript" if file.suffix == ".js" else mimetypes.guess_type(file)[0]

        async def send(_: Request) -> Response:
            return FileResponse(file, headers=_HEADERS, media_type=kind)

        return Route(path, send)

    return [route(path, file) for path, file in ({"/": folder / "index.html"} | files).items()]
