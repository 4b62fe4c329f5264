"""Glaser 2018's study, run again."""
