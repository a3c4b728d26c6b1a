import argparse
import re
from collections import Counter

parser = argparse.ArgumentParser(description="List the commonest words in a file.", allow_abbrev=False)
parser.add_argument("file")
parser.add_argument("--top", type=int, default=3)
parser.add_argument("--min-length", type=int, default=1)
parser.add_argument("--keep-case", action="store_true")
parser.add_argument("--skip", action="append", default=[])


def report(args):
    with open(args.file, encoding="utf-8") as file:
        text = file.read()
    words = re.findall(r"\w+", text if args.keep_case else text.lower())
    counts = Counter(word for word in words if len(word) >= args.min_length and word not in args.skip)
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return "\n".join(f"{count} {word}" for word, count in ranked[:args.top])


if __name__ == "__main__":
    print(report(parser.parse_args()))
