"""Ability estimation."""
