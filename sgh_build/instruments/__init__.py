"""Instruments: numbers from pixels."""
