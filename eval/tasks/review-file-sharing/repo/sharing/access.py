from collections import namedtuple

Share = namedtuple("Share", "member expires")


def may_download(member, owner, shares, now):
    if member == owner:
        return True
    return any(share.member == member and now < share.expires for share in shares)
