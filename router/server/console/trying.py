"""Try."""

from fastapi import APIRouter

routes = APIRouter()
