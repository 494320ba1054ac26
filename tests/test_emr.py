"""The commands of docs/emr.md, as a shell expands them, against botocore's models of the APIs."""

import json
import re

import pytest
from botocore.exceptions import ParamValidationError
from botocore.loaders import Loader
from botocore.model import ServiceModel
from botocore.validate import validate_parameters

from clustering_spark.app.options import parse
from tests.shell import ROOT, commands_in


@pytest.fixture(scope="module")
def commands():
    """The words of each command, by its first two."""
    return {" ".join(words[:2]): words for words in commands_in("emr.md", "aws")}


def flags(words):
    """By name, less those that only shape what the client prints."""
    pairs = zip(words, [*words[1:], "--"], strict=True)
    found = {a[2:]: b.startswith("--") or b for a, b in pairs if a.startswith("--")}
    return {name: value for name, value in found.items() if name not in ("query", "output")}


def validate(service, operation, request):
    """From the model's file alone: there is no client, so no credentials and no network."""
    model = ServiceModel(Loader().load_service_model(service, "service-2"))
    validate_parameters(request, model.operation_model(operation).input_shape)


def check_job(words):
    assert parse(words, None).options.output == "s3://my-bucket/runs/a"


def test_the_bundle(commands):
    assert parse(commands["bundle --output"], None).options.archive


def test_the_cluster(commands):
    given = flags(commands["emr create-cluster"])
    machine, settings = given.pop("instance-type"), given.pop("configurations")
    idle, seconds = given.pop("auto-termination-policy").split("=")
    request = {
        "Name": given.pop("name"),
        "ReleaseLabel": given.pop("release-label"),
        "LogUri": given.pop("log-uri"),
        "Applications": [dict([given.pop("applications").split("=")])],
        "Configurations": json.loads((ROOT / settings.removeprefix("file://")).read_text()),
        "AutoTerminationPolicy": {idle: int(seconds)},
        "Instances": {
            "SlaveInstanceType": machine,
            "InstanceCount": int(given.pop("instance-count")),
        },
    }
    assert given == {"use-default-roles": True}
    validate("emr", "RunJobFlow", request)


def test_the_step(commands):
    given = flags(commands["emr add-steps"])
    (step,) = json.loads(given["steps"])
    assert step.pop("Type") == "CUSTOM_JAR"
    words = step.pop("Args")
    step["HadoopJarStep"] = {"Jar": step.pop("Jar"), "Args": words}
    validate("emr", "AddJobFlowSteps", {"JobFlowId": given["cluster-id"], "Steps": [step]})
    check_job(words[words.index("s3://my-bucket/code/cluster.py") + 1 :])


def test_serverless(commands):
    for name in ("create-application", "start-job-run"):
        # The client adds the token.
        request = {"clientToken": "token"}
        for flag, value in flags(commands[f"emr-serverless {name}"]).items():
            key = re.sub(r"-(.)", lambda match: match[1].upper(), flag)
            request[key] = json.loads(value) if value.startswith("{") else value
        validate("emr-serverless", name.title().replace("-", ""), request)
    check_job(request["jobDriver"]["sparkSubmit"]["entryPointArguments"])
    del request["jobDriver"]["sparkSubmit"]["entryPoint"]
    with pytest.raises(ParamValidationError, match="entryPoint"):
        validate("emr-serverless", "StartJobRun", request)
