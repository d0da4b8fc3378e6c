"""A language model that answers a question by writing code against the tools.

Importing this package loads neither smolagents nor Monty.
"""

from router.agent.models import build_model
from router.agent.run import run_agent

__all__ = ["build_model", "run_agent"]
