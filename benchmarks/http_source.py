"""The client's peak memory while it loads one JSON page, or one CSV file, of two sizes.

The client is a process of its own. The web server and the local Snowflake run in this one and are not counted.
"""

import json
import os
import random
import subprocess
import sys
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from airflow_provider_contractforge_snowflake.local import LocalSnowflake

SIZES = (1_000, 150_000, 450_000)


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        """Keeps requests out of the table."""


def write(path, rows):
    """Records of about 250 bytes, mostly random digits, which gzip can only halve."""
    noise = random.Random(0)
    line = ',{{"id":{},"text":"{}"}}' if path.suffix == ".json" else "{},{}\n"
    with path.open("w") as file:
        file.write('{"data":[{"id":0,"text":""}' if path.suffix == ".json" else "id,text\n0,\n")
        file.writelines(line.format(number, noise.randbytes(115).hex()) for number in range(1, rows))
        file.write("]}" if path.suffix == ".json" else "")


def load(server, url, path, rows):
    source = {"type": f"http_{path.suffix[1:]}", "url": f"{url}/{path.name}"}
    contract = {
        "source": source | ({"response": {"records_path": "data"}} if path.suffix == ".json" else {}),
        "target": {"table": f"T_{path.suffix[1:]}_{rows}"},
        "quality_rules": {"min_rows": rows},
        "extensions": {"snowflake": {"allow_private_network": True, "reviewed": "HTTP_FILE"}},
    }
    client = subprocess.run(
        [sys.executable, str(Path(__file__).with_name("client.py")), "ours"],
        input=f"{json.dumps(server.connect_options())}\n{json.dumps({'contract': contract})}\n",
        env={**os.environ, "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true", "no_proxy": "127.0.0.1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(client.stdout)


def measure():
    found = []
    with ExitStack() as stack:
        folder, server = stack.enter_context(TemporaryDirectory()), stack.enter_context(LocalSnowflake())
        site = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        stack.callback(site.shutdown)
        for suffix in ("json", "csv"):
            for rows in SIZES:
                write(path := Path(folder, f"download.{suffix}"), rows)
                used = load(server, f"http://127.0.0.1:{site.server_port}", path, rows)
                found.append(
                    {
                        "format": suffix,
                        "rows": rows,
                        "download MB": round(path.stat().st_size / 2**20, 1),
                        "client peak MB": round(used["megabytes"]),
                        "seconds": round(used["seconds"], 1),
                    }
                )
    return found
