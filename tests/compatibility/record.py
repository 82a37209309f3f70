"""`make release`: adds the names that the user docs show, and writes a sample of this format if there is none."""

import base64
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from nightmesh.cli.documents import save_message
from nightmesh.core.plain import as_plain
from nightmesh.storage.store import FORMAT_VERSION
from nightmesh.testing.hosted import hosted
from nightmesh.testing.night import APPEND, Night
from nightmesh.testing.redis_server import RedisServer
from nightmesh.testing.scripted_model import Upstream, in_turn, once, says, shell
from tests.compatibility.public_names import RELEASED, documented_names

USER = "ada"
SESSION = "工作"
RUN = "night"


def contents(client):
    """Everything that the sample holds, as the API gives it."""
    return {
        "records": as_plain(client.memory.export(USER))["records"],
        "session": {key: as_plain(client.harness.session(USER, SESSION))[key] for key in ("rules", "archive", "turns")},
        "events": [as_plain(event) for event in client.harness.watch_run(RUN)],
        "report": as_plain(client.harness.report(RUN)),
        "config": {
            "hops": client.memory.state().config["hops"],
            "chat": client.harness.configure_chat().history_tokens,
        },
    }


def fill(mesh, model, folder):
    memory = mesh.client.memory
    harness = mesh.client.harness
    memory.configure(hops=2)
    harness.configure_chat(64)
    harness.update_session(USER, SESSION, constraints=[{"id": "C1", "text": "Be brief."}])
    memory.observe(USER, "I went to Ghent yesterday.", said_at=datetime(2024, 3, 2, tzinfo=UTC), source_id="m1")
    memory.write(USER, attribute="gym", value="Harrow", confidence=0.1)
    memory.write(USER, attribute="bank", value="Kestrel")
    memory.retract(USER, attribute="bank")
    memory.forget(USER, id=memory.write(USER, attribute="pin", value="90417").written[0])
    model.script = in_turn(says("Noted, and I will keep it in mind for the next time that you ask about it."))
    for text in ("My desk is A1.", "My desk is now B2.", "我的猫叫青酱。", "Name a river.", "Where is my desk?"):
        harness.chat(user=USER, text=text, session=SESSION)
    model.script = once(shell(APPEND))
    night = Night(mesh, folder)
    task = night.task(2, name=RUN, constraints=[{"id": "C1", "text": "Keep prices.", "deny_write": ["prices.csv"]}])
    task.items.add(id="F3", description="Never passes.", check="false")
    task.budget.steps = 3
    harness.run(task)


def redis_commands(client):
    """Plain commands, since a dump file opens only in the Redis that wrote it. Receipts expire, and are left out."""
    for key in sorted(key for key in client.scan_iter() if b":receipt:" not in key):
        match client.type(key):
            case b"string":
                yield b"SET", key, client.get(key)
            case b"set":
                yield b"SADD", key, *client.smembers(key)
            case b"hash":
                yield b"HSET", key, *(part for pair in client.hgetall(key).items() for part in pair)
            case b"zset":
                pairs = client.zrange(key, 0, -1, withscores=True)
                yield b"ZADD", key, *(part for name, score in pairs for part in (b"%d" % score, name))


def write_sample(sample, folder):
    sample.mkdir()
    with Upstream() as model:
        settings = {"engine": "openai", "upstream_url": model.url, "home": folder / "home"}
        with hosted("inference", "memory", "tools", "harness", **settings) as mesh:
            fill(mesh, model, folder)
            (sample / "contents.json").write_text(json.dumps(contents(mesh.client), ensure_ascii=False, indent=1))
            save_message(sample / "export.json", mesh.client.memory.export(USER))
            save_message(sample / "session.json", mesh.client.harness.session(USER, SESSION))
            mesh.client.back_up(sample / "backup.zip")
    for path in (folder / "home/state").glob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM")
        shutil.copy(path, sample)
    with RedisServer(folder / "redis") as server, hosted("memory", "harness", redis_url=server.url) as mesh:
        mesh.client.restore(sample / "backup.zip")
        commands = [[base64.b64encode(part).decode() for part in command] for command in redis_commands(server.client)]
        (sample / "redis.json").write_text(json.dumps(commands))


if __name__ == "__main__":
    earlier = RELEASED.read_text().splitlines() if RELEASED.exists() else []
    RELEASED.write_text("".join(f"{name}\n" for name in sorted(documented_names().union(earlier))))
    if not (wanted := Path(__file__).with_name(f"format-{FORMAT_VERSION}")).exists():
        with tempfile.TemporaryDirectory(prefix="nightmesh-") as scratch:
            write_sample(wanted, Path(scratch))
