"""The real LiteLLM proxy, with a fresh home, an empty environment and dummy keys."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import openai

from tests.support.kafka import ROOT, free_port, wait_until
from tests.support.needs import missing

PROGRAM = Path(os.environ.get("GATE_TEST_LITELLM") or Path(sys.prefix, "litellm/bin/litellm"))
EXAMPLES = ROOT / "examples/litellm"
KEY = "sk-dummy-0123456789abcdef0123456789abcdef"
_BUNDLED = (
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "MODEL_COST_MAP",
    "POLICY_TEMPLATES",
)


class LiteLLM:
    """It includes one of the files that we ship, as it is. `more` are further keys of its configuration."""

    def __init__(self, folder, shipped, model, gate_url, token, **more):
        if not PROGRAM.exists():
            missing("LiteLLM: make test-gateway")
        folder.mkdir(parents=True)
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # `custom_openai` has only chat completions, so LiteLLM translates its other APIs to them.
        scripted = {"model": "custom_openai/scripted", "api_base": model.url, "api_key": "dummy"}
        config = {
            "include": [Path(shutil.copy(EXAMPLES / shipped, folder)).name] if shipped else [],
            "model_list": [{"model_name": "scripted", "litellm_params": scripted}],
            "general_settings": {"master_key": KEY},
            "litellm_settings": {"telemetry": False, "num_retries": 0},
        }
        (folder / "config.yaml").write_text(json.dumps(config | more))
        self._environment = {"HOME": str(folder), "GATE_URL": gate_url, "GATE_TOKEN": token}
        self._environment |= {f"LITELLM_LOCAL_{it}": "True" for it in _BUNDLED}
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key=KEY, max_retries=0, timeout=60)

    def __enter__(self):
        command = [PROGRAM, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(self.port)]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self._environment, stdout=log, stderr=log
            )
        try:
            wait_until(self._is_ready, lambda: f"LiteLLM:\n{self.log}", 280)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.client.close()

    @property
    def log(self):
        return (self.folder / "log").read_text()[-4000:]

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            direct.open(f"{self.url}/health/liveliness", timeout=5).close()
        except OSError:
            return False
        return True
