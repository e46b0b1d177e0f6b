"""Corpora and their splits: users' files, MultiLJP and synthetic cases."""
