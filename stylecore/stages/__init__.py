"""Ingest, train, translate and score as plain functions, which run without Prefect."""
