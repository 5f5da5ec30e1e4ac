from roundel_composer.templates import template_set_of
from roundel_contracts.configuration import Configuration
from roundel_contracts.definitions import Agent
from roundel_project.contexts import validation_context


def test_a_template_that_would_get_a_scripted_model_says_that_this_does_not_count():
    models = {
        "default": {"provider": "scripted", "script": [{"text": "Hello."}]},
        "small": {"provider": "openai", "model": "small", "tier": "cheap"},
    }
    configuration = Configuration.model_validate({"models": models})
    ours = {tier: Agent(name=tier, capabilities=("writing",), model=tier) for tier in ("cheap", "premium")}
    templates = template_set_of(validation_context(configuration, ours, {}, {}), configuration.models).templates
    assert templates["cheap"].problem is None
    assert templates["premium"].problem.endswith("A scripted model does not count.")
