"""Policies that admins upload, and bind to a tenant or to one of its runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from checkrein.core.errors import Problem, SpecError
from checkrein.server.access import ADMINS, OPERATORS, Refused, find_run, name_of, sees
from checkrein.server.routing import RequestContext, endpoint
from checkrein.store.policies import NoSuchPolicy, Policies, Uploaded

MAX_CHARACTERS = 2**18
_MOST_PROBLEMS = 20
_ONE = "/v1/policies/{digest}"

Name = Annotated[str, Field(min_length=1, max_length=200)]


class PolicyText(BaseModel):
    """`name` stands for the file in each rule's location."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[str, Field(pattern="^[A-Za-z0-9_.-]{1,64}$")]
    text: Annotated[str, Field(min_length=1, max_length=MAX_CHARACTERS)]


class OfTenant(BaseModel):
    """Only a token with no tenant can name one that is not its own."""

    model_config = ConfigDict(extra="forbid")

    tenant: Name | None = None


class Binding(OfTenant):
    """`run` is a stored id. Without it, the binding is to all of the tenant's runs."""

    run: Name | None = None


class PolicyValidation(BaseModel):
    valid: bool
    problems: list[Problem]


class PolicyList(BaseModel):
    policies: list[Uploaded]


@endpoint(
    "POST",
    "/v1/policy-validations",
    roles=ADMINS,
    summary="Check a policy against the spec, and store nothing",
    body=PolicyText,
    reply=PolicyValidation,
)
def validate_policy(context: RequestContext) -> PolicyValidation:
    problems = _problems(context)
    return PolicyValidation(valid=not problems, problems=problems)


@endpoint(
    "POST",
    "/v1/policies",
    roles=ADMINS,
    summary="Upload a policy. It has no effect until it is bound",
    body=PolicyText,
    query=OfTenant,
    reply=Uploaded,
    status=201,
)
def upload_policy(context: RequestContext) -> Uploaded:
    with _policies(context) as policies:
        if problems := _problems(context):
            raise Refused(422, str(SpecError(problems)))
        return policies.add(context.body.name, _text(context), by=name_of(context.token))


@endpoint("GET", "/v1/policies", roles=OPERATORS, summary="List policies", query=OfTenant, reply=PolicyList)
def list_policies(context: RequestContext) -> PolicyList:
    with _policies(context) as policies:
        return PolicyList(policies=policies.all())


@endpoint("GET", _ONE, roles=OPERATORS, summary="Read a policy", query=OfTenant, reply=Uploaded)
def get_policy(context: RequestContext) -> Uploaded:
    with _policies(context) as policies:
        return policies.find(context.path["digest"])


@endpoint("DELETE", _ONE, roles=ADMINS, summary="Delete an unbound policy", query=OfTenant, reply=PolicyList)
def delete_policy(context: RequestContext) -> PolicyList:
    with _policies(context) as policies:
        policies.delete(context.path["digest"], by=name_of(context.token))
        return PolicyList(policies=policies.all())


@endpoint("PUT", f"{_ONE}/binding", roles=ADMINS, summary="Bind a policy", query=Binding, reply=Uploaded)
def bind_policy(context: RequestContext) -> Uploaded:
    with _policies(context) as policies:
        policy = policies.find(context.path["digest"])
        row = find_run(context.service, context.token, context.query.run) if context.query.run else None
        if row and row.tenant != _tenant(context):
            raise Refused(404, "The policy's tenant has no such run.")
        # The spec may have changed since the upload.
        if problems := _faults(context, policy.text, policy.name):
            raise Refused(422, str(SpecError(problems)))
        return policies.bind(policy.digest, row.id if row else None, by=name_of(context.token))


@endpoint("DELETE", f"{_ONE}/binding", roles=ADMINS, summary="Unbind a policy", query=Binding, reply=Uploaded)
def unbind_policy(context: RequestContext) -> Uploaded:
    with _policies(context) as policies:
        return policies.unbind(context.path["digest"], context.query.run, by=name_of(context.token))


@contextmanager
def _policies(context: RequestContext) -> Iterator[Policies]:
    try:
        yield Policies(context.service.store, _tenant(context))
    except NoSuchPolicy as error:
        raise Refused(404, str(error)) from None


def _tenant(context: RequestContext) -> str | None:
    tenant: str | None = context.query.tenant or context.token.tenant
    if not sees(context.token, tenant):
        raise Refused(404, "There is no such tenant.")
    return tenant


def _text(context: RequestContext) -> str:
    """As a policy file is read, so that one policy has one digest however it was saved."""
    text: str = context.body.text
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _problems(context: RequestContext) -> list[Problem]:
    return _faults(context, _text(context), context.body.name)


def _faults(context: RequestContext, text: str, name: str) -> list[Problem]:
    try:
        context.service.guards.try_out([(text, name, 1)])
    except SpecError as error:
        return list(error.problems)[:_MOST_PROBLEMS]
    return []


ROUTES = [
    validate_policy,
    upload_policy,
    list_policies,
    get_policy,
    delete_policy,
    bind_policy,
    unbind_policy,
]
