"""The SPARQL 1.1 Protocol."""

from fastapi import APIRouter

routes = APIRouter(tags=["sparql"])
