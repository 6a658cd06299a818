import pytest
import websockets

from tests.serving import http_client, serving, wire


@pytest.mark.parametrize(
    ("origin", "is_allowed"),
    [
        ("http://localhost:3000", True),
        ("https://app.example", True),
        ("https://other.example", False),
        ("http://localhost.other.example", False),
        ("null", False),
    ],
)
async def test_only_local_and_listed_pages_may_call(backend, origin, is_allowed):
    async with (
        serving(backend, cors_origins=["https://app.example"]) as url,
        http_client() as http,
    ):
        response = await http.get(f"{url}/voxwire.js", headers={"Origin": origin})
        assert response.status_code == (200 if is_allowed else 403)
        assert response.headers.get("Access-Control-Allow-Origin") == (origin if is_allowed else None)
        try:
            async with wire(url, origin=origin):
                assert is_allowed
        except websockets.InvalidStatus:
            assert not is_allowed
