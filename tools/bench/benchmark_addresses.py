#!/usr/bin/env python3
"""Times a conversion from a slow server on loopback beside `curl` downloading the same file.

It also gives the bytes fetched, the number of requests and the peak memory. With --order shuffled
the file holds its tensors in random order, so that each scale is far from its weight. Needs Linux,
GNU time and curl.
"""

import argparse
import os
import random
import tempfile
from pathlib import Path

import make_checkpoint
from benchmark import Bench, sample_of_size
from range_server import RangeServer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/togguf")
    parser.add_argument("--folder", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--gigabytes", type=float, default=2.0)
    parser.add_argument("--format", choices=make_checkpoint.FORMATS, default="bf16")
    parser.add_argument("--order", choices=["listed", "shuffled"], default="listed")
    parser.add_argument("--type", default="q8_0")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rate", type=float, default=200, help="MB/s, for all requests together")
    parser.add_argument("--latency", type=float, default=50, help="ms before every response")
    arguments = parser.parse_args()
    os.environ["no_proxy"] = "127.0.0.1"

    specs = sample_of_size(arguments.format, arguments.gigabytes)
    if arguments.order == "shuffled":
        random.Random(0).shuffle(specs)
    with (
        tempfile.TemporaryDirectory(dir=arguments.folder) as name,
        RangeServer(Path(name), arguments.rate * 1e6, arguments.latency / 1e3) as server,
    ):
        folder = Path(name)
        size = make_checkpoint.write_checkpoint(folder / "model.safetensors", specs).stat().st_size
        url = f"{server.url}/model.safetensors"
        bench = Bench(arguments.program, folder, arguments.threads)
        download = bench.measure(["curl", "--silent", "--fail", "--output", os.devnull, url], [])
        server.requests.clear()
        command: list[str | Path] = ["convert", url, "-t", arguments.type, "-o", folder / "o.gguf"]
        conversion = bench.togguf(arguments.threads, command, [])
        print(
            f"{arguments.format} {size / 1e9:.2f} GB to {arguments.type}:"
            f" {conversion.seconds:.2f} s, {conversion.seconds / download.seconds:.2f} x curl,"
            f" {server.sent / size:.3f} x its size in {len(server.requests)} requests,"
            f" {conversion.mebibytes:.0f} MiB"
        )


if __name__ == "__main__":
    main()
