"""The settings for saving tensors, and the parts of smdebug's hooks that need no framework."""

import json

import pytest
from support import run_python


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"save_interval": 0}, "save_interval takes whole numbers from 1 up, not 0"),
        ({"eval.save_steps": "1,x"}, "save_steps takes whole numbers"),
        ({"interval": 5}, "'interval' is not a setting"),
        ({"collections": ["weigths"]}, "the collection 'weigths' needs an include_regex"),
        ({"collections": {"weights": {"reductions": "median"}}}, "reductions takes min, max"),
        ({"include_workers": "two"}, "include_workers takes one or all"),
        ({"save_raw_tensor": "yes"}, "save_raw_tensor takes true or false"),
        ({"CollectionConfigurations": [{}]}, "needs a CollectionName"),
        (3, "tensors takes true, false or an object"),
    ],
)
def test_wrong_settings_say_what_is_wrong(settings, cause):
    text = """
        import json, sys, stepscope
        try:
            stepscope.record("run", tensors=json.loads(sys.argv[1])).__enter__()
        except ValueError as error:
            print(error)
    """
    assert cause in run_python(text, json.dumps(settings)).stdout


def test_listed_steps_replace_an_interval_that_was_not_given():
    text = """
        from stepscope.compat.smdebug import SaveConfig, SaveConfigMode, modes
        def saved(config, mode=modes.TRAIN):
            return [step for step in range(1001) if config.should_save_step(mode, step)]
        assert saved(SaveConfig()) == [0, 500, 1000]
        assert saved(SaveConfig(save_steps=[3, 7])) == [3, 7]
        assert saved(SaveConfig(save_interval=300, start_step=1, end_step=900, save_steps=[950])) == [300, 600, 950]
        by_mode = SaveConfig({modes.EVAL: SaveConfigMode(save_interval="400")})
        assert (saved(by_mode, modes.EVAL), saved(by_mode)) == ([0, 400, 800], [0, 500, 1000])
    """
    run_python(text)
