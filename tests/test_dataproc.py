"""The commands of docs/dataproc.md, as a shell expands them and as gcloud reads them."""

import re

import pytest
import yaml

from clustering_spark.app.options import parse
from tests.shell import ROOT, commands_in


@pytest.fixture(scope="module")
def commands():
    """The client's flags and the job's arguments, by the command's second word."""
    found = {}
    for words in commands_in("dataproc.md", "gcloud"):
        end = words.index("--") if "--" in words else len(words)
        flags = dict(word[2:].partition("=")[::2] for word in words[:end] if word.startswith("--"))
        found[words[1]] = flags, words[end + 1 :]
    return found


def pairs(flag):
    """Parted by commas, unless the flag starts with ^DELIMITER^."""
    delimiter, text = re.fullmatch(r"(?:\^(.+?)\^)?(.*)", flag).groups()
    return dict(pair.split("=", 1) for pair in text.split(delimiter or ","))


def test_the_properties_file_is_all_text_as_yaml_and_agrees_with_the_batch(commands):
    text = (ROOT / commands["jobs"][0]["properties-file"]).read_text()
    # The API takes a map of text to text, and gcloud passes on whatever types YAML gives.
    properties = yaml.safe_load(text.replace("=", ": "))
    assert {type(value) for value in properties.values()} == {str}
    assert pairs(commands["batches"][0]["properties"]).items() <= properties.items()


def test_a_batch_outlives_the_default_four_hours(commands):
    assert 4 < int(commands["batches"][0]["ttl"].removesuffix("h")) <= 14 * 24


def test_the_cluster_installs_the_oldest_versions_that_are_tested(commands):
    packages = pairs(commands["clusters"][0]["properties"])["dataproc:pip.packages"].split(",")
    floors = dict(
        line.split("==")
        for line in (ROOT / ".ci/floors.txt").read_text().split("\n")
        if "==" in line
    )
    for name, version in (package.split("==") for package in packages):
        assert version.startswith(floors[name].removesuffix("*"))


@pytest.mark.parametrize("name", ["batches", "jobs"])
def test_the_job_takes_its_arguments(commands, name):
    assert parse(commands[name][1], None).options.output == "gs://my-bucket/runs/a"
