apiVersion: v2
name: router
description: The API router's server, scheduler and database migration. PostgreSQL is not included.
version: 0.2.0
appVersion: 0.2.0
