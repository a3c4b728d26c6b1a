import sys
from pathlib import Path
from urllib.request import urlopen

for name in sys.argv[1:]:
    with urlopen("{{listener}}/check", data=Path(name).read_bytes(), timeout=3) as reply:
        print(name, reply.status)
