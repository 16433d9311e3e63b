"""Options that several commands share."""

import argparse


def add_text_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="for text that is not UTF-8")
    parser.add_argument("--decimal", metavar="MARK", help="'.' or ',', if the file is ambiguous")
