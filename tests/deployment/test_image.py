"""The site image, really built and run with buildah, and the Compose file's parts as far as they run without Docker."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import duckdb
import pytest
import yaml

import omopstack
from tests.conftest import require
from tests.postgres import running_server

DOCKER = Path(__file__).parents[2] / "docker"


@pytest.mark.slow
def test_a_site_inside_the_image_gives_the_results_of_run(finished, postgres, tmp_path):
    require(os.environ.get("CI"), "CI=true, since it builds an image, which takes minutes")
    require(
        shutil.which("buildah") and shutil.which("debootstrap") and os.geteuid() == 0, "root, buildah and debootstrap"
    )
    store, work = tmp_path / "store", tmp_path / "work"
    subprocess.run([DOCKER / "buildah.sh", "build", store], check=True)
    shutil.copytree(finished.folder / "cdm/north", work / "cdm/north")
    for file in (finished.study, finished.only("north")):
        shutil.copy(file, work)
    os.chown(work, 10001, 10001)

    def inside(*command):
        done = subprocess.run([DOCKER / "buildah.sh", "run", store, work, *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert inside("id", "-u").strip() == "10001"
    assert "Read-only file system" in inside("sh", "-c", "! touch /var/tmp/file 2>&1")
    assert inside("python", "-c", "import socket; print(*socket.if_nameindex())").count("'eth") == 0

    server = postgres.load(finished.folder / "cdm/south")
    (tmp_path / "south.json").write_text(
        json.dumps({"databases": [{"name": "south", "source": server.source, "cdmSchema": server.cdm_schema}]})
    )
    outside = {"south": tmp_path / "south.json", "east": finished.only("east")}
    site = ["study.json", "--databases", "north.json", "--out", "out"]
    cache = inside("env", "NUMBA_DEBUG_CACHE=1", "omopstack", "train", *site)
    assert "data loaded" in cache and "data saved" not in cache
    for name, databases in outside.items():
        shutil.copytree(omopstack.train(finished.study, databases, tmp_path / name)[0].folder, work / "inbox" / name)
    inside("omopstack", "stack", *site, "--inbox", "inbox")
    for name, databases in outside.items():
        omopstack.stack(finished.study, databases, [work / "inbox", work / "out"], tmp_path / name)
    omopstack.report([work / "out", tmp_path / "south", tmp_path / "east"], tmp_path / "lead")
    shutil.rmtree(store)
    assert (tmp_path / "lead/performance.csv").read_bytes() == (finished.folder / "out/performance.csv").read_bytes()


def test_the_compose_file_is_valid_and_keeps_each_site_on_its_own_network():
    require(shutil.which("docker-compose"), "docker-compose")
    env = os.environ | {"ADMIN_PASSWORD": "a", "READER_PASSWORD": "b"}
    config = yaml.safe_load(
        subprocess.check_output(["docker-compose", "-f", DOCKER / "compose.yaml", "config"], env=env)
    )
    assert all(network["internal"] for network in config["networks"].values())
    for name, service in config["services"].items():
        assert service.get("network_mode") == "none" or list(service["networks"]) == [name.split("-")[0]]
        assert name.endswith("-db") or service["read_only"]


def test_the_compose_files_scripts_load_a_site_and_play_a_round(postgres, tmp_path):
    omopstack.simulate(tmp_path, 1500)
    study = json.loads(omopstack.init(tmp_path).read_text())
    study["outcomes"] = [outcome for outcome in study["outcomes"] if outcome["name"] == "nausea"]
    (tmp_path / "study.json").write_text(json.dumps(study))
    env = os.environ | {"READER_PASSWORD": "b", "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    (tmp_path / "site").mkdir()
    omopstack.train(tmp_path / "study.json", tmp_path / "databases.json", tmp_path / "exchange/train")
    with running_server() as server:
        subprocess.run(
            [sys.executable, DOCKER / "exchange/load.py", tmp_path / "sim_ehr.duckdb", server.url("postgres")],
            env=env,
            check=True,
        )
        with duckdb.connect(tmp_path / "sim_ehr.duckdb", read_only=True) as source:
            assert (
                server.execute("SELECT count(*) FROM cdm.measurement")
                == source.sql("SELECT count(*) FROM measurement").fetchall()
            )
        for step in ("train", "stack"):
            arguments = [step, "north", server.url("omopstack"), tmp_path / "study.json", tmp_path / "exchange"]
            subprocess.run(["sh", DOCKER / "exchange/site.sh", *arguments], cwd=tmp_path / "site", env=env, check=True)
    assert "single:sim_ehr" in omopstack.report(tmp_path / "exchange/stack", tmp_path / "report").performance["method"]
