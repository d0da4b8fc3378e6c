"""Looking through the catalog as staff. Nothing here is recorded, and no page reads the whole catalog."""

from router.facade.inventory.sheets import Inventory

__all__ = ["Inventory"]
