apiVersion: v2
name: router
description: The API router's server, scheduler and database migration. PostgreSQL is not included.
version: 0.1.0
appVersion: 0.1.0
