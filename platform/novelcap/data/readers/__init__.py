"""Captioned data sets in their publishers' layouts."""
