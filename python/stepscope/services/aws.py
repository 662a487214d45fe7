"""SNS and SageMaker, through boto3. The topic and its filters are SageMaker Debugger's, so subscriptions carry over."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any, Iterator

import boto3
import botocore.config
import botocore.exceptions

from .failure import ServiceError

TOPIC = "SMDebugRules"
FILTER_ATTRIBUTES = {"email": "email", "sms": "phone_num"}
LONGEST_SUBJECT = 99


@contextlib.contextmanager
def client_of(service: str) -> Iterator[Any]:
    # The caller tries again, within a limit of its own.
    config = botocore.config.Config(connect_timeout=5, read_timeout=10, retries={"total_max_attempts": 1})
    try:
        yield boto3.client(service, region_name=os.environ.get("AWS_REGION") or None, config=config)
    except botocore.exceptions.ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        is_throttled = "Throttl" in error.response.get("Error", {}).get("Code", "")
        raise ServiceError(str(error), transient=status >= 500 or is_throttled) from None
    except (botocore.exceptions.ConnectionError, botocore.exceptions.HTTPClientError) as error:
        raise ServiceError(f"cannot reach {service} ({type(error).__name__})", transient=True) from None
    except botocore.exceptions.NoRegionError:
        raise ServiceError("no region is configured; set AWS_REGION") from None
    except botocore.exceptions.BotoCoreError as error:
        raise ServiceError(str(error)) from None


def subscribed_topic(sns: Any, protocol: str, endpoint: str) -> str:
    topic: str = sns.create_topic(Name=TOPIC)["TopicArn"]
    for page in sns.get_paginator("list_subscriptions_by_topic").paginate(TopicArn=topic):
        if any((entry["Protocol"], entry["Endpoint"]) == (protocol, endpoint) for entry in page["Subscriptions"]):
            return topic
    policy = json.dumps({FILTER_ATTRIBUTES[protocol]: [endpoint]})
    sns.subscribe(TopicArn=topic, Protocol=protocol, Endpoint=endpoint, Attributes={"FilterPolicy": policy})
    return topic


def subscribe(protocol: str, endpoint: str) -> None:
    with client_of("sns") as sns:
        subscribed_topic(sns, protocol, endpoint)


def publish(protocol: str, endpoint: str, rule: str, text: str) -> None:
    with client_of("sns") as sns:
        sns.publish(
            TopicArn=subscribed_topic(sns, protocol, endpoint),
            Subject=f"SMDebugRule:{rule} fired"[:LONGEST_SUBJECT],
            Message=text,
            MessageAttributes={FILTER_ATTRIBUTES[protocol]: {"DataType": "String", "StringValue": endpoint}},
        )


def only_job_in_progress(sagemaker: Any, prefix: str) -> str:
    pages = sagemaker.get_paginator("list_training_jobs").paginate(NameContains=prefix, StatusEquals="InProgress")
    names: list[str] = [job["TrainingJobName"] for page in pages for job in page["TrainingJobSummaries"]]
    matches = [name for name in names if name.startswith(prefix)]
    if len(matches) != 1:
        raise ServiceError(f"{len(matches)} running jobs have names that start with '{prefix}', so none was stopped")
    return matches[0]


def stop_training(name: str, is_prefix: bool) -> None:
    with client_of("sagemaker") as sagemaker:
        sagemaker.stop_training_job(TrainingJobName=only_job_in_progress(sagemaker, name) if is_prefix else name)
