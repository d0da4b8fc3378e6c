"""Wires the parts into the administrator's view, `Router`, and the agent's, `Toolbox`."""
