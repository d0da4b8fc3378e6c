"""The deployment's keys, by purpose, under a root key that is kept outside the database."""

from router.keyring.keys import Key, KeyInfo, KeySet
from router.keyring.ring import Keyring
from router.keyring.stores import FolderStore, RootStore

__all__ = ["FolderStore", "Key", "KeyInfo", "KeySet", "Keyring", "RootStore"]
