from contextlib import closing

import pytest

from unwaive.hosts.client import Client, HostError

from support.fakes import Answer

TOKEN = "secret-" * 8


def test_no_part_of_a_token_is_quoted_from_a_long_answer(server):
    server.routes["GET /thing"] = Answer(401, {"message": "x" * 180 + TOKEN})
    client = Client(server.url, {"Authorization": f"Bearer {TOKEN}"})
    with closing(client), pytest.raises(HostError) as raised:
        client.call("GET", "thing")
    assert "x***" in str(raised.value)
    assert "secret" not in str(raised.value)
