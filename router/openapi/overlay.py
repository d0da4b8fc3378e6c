"""Applies OpenAPI Overlay documents, versions 1.0 and 1.1."""

from typing import Any

from pydantic import Field, ValidationError, field_validator, model_validator

from router.model.errors import InvalidSpec
from router.model.strict import StrictModel, explain_errors
from router.openapi.limits import MAX_TARGET_CHARACTERS


class _Extensible(StrictModel):
    @model_validator(mode="before")
    @classmethod
    def _without_extensions(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            raise ValueError("write a mapping of keys and values")
        return {key: value for key, value in values.items() if not key.startswith("x-")}


class _Action(_Extensible):
    target: str = Field(max_length=MAX_TARGET_CHARACTERS)
    description: str | None = None
    update: Any = None
    source: str | None = Field(default=None, alias="copy", max_length=MAX_TARGET_CHARACTERS)
    remove: bool = False

    @model_validator(mode="after")
    def _does_one_thing(self) -> "_Action":
        updates = "update" in self.model_fields_set
        if not self.remove and updates and self.source is not None:
            raise ValueError("give `update` or `copy`, not both")
        if not updates and self.source is None and "remove" not in self.model_fields_set:
            raise ValueError("give `update`, `copy` or `remove`")
        return self


class _Overlay(_Extensible):
    overlay: str
    info: Any = None
    extends: str | None = None
    actions: list[_Action] = Field(min_length=1)

    @field_validator("overlay")
    @classmethod
    def _is_known(cls, version: str) -> str:
        if version.split(".")[:2] not in (["1", "0"], ["1", "1"]):
            raise ValueError("only the versions 1.0 and 1.1 can be read")
        return version


def apply_overlay(document: Any, overlay: Any, name: str) -> Any:
    """Return a copy of the document with the overlay's actions applied. Raises InvalidSpec, naming `name`."""
    from router.openapi.overlay_editor import DocumentEditor, EditFailed

    try:
        actions = _Overlay.model_validate(overlay).actions
    except ValidationError as error:
        hint = "An overlay has `overlay: 1.1.0` and a list of `actions`, each with a `target`."
        raise InvalidSpec(
            f"{name} is not a valid overlay: {explain_errors(error, _Overlay)}", hint=hint, source=name
        ) from None
    editor = DocumentEditor(document)
    for number, action in enumerate(actions, 1):
        try:
            if action.remove:
                editor.remove(action.target)
            elif action.source is not None:
                editor.update(action.target, editor.value_at(action.source))
            elif "update" in action.model_fields_set:
                editor.update(action.target, action.update)
        except EditFailed as error:
            message = f"{name}, action {number} (target `{action.target}`): {error.cause}."
            raise InvalidSpec(message, hint=error.hint, source=name, target=action.target) from None
    return editor.result()
