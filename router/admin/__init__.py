"""Running a deployment: the doctor, upgrades, API keys, and the inventory with its reports."""
