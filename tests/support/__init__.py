"""Helpers that several test modules share."""

from pathlib import Path

CAFFE_ORACLE_PATH = Path(__file__).with_name("caffe_oracle.py")
