import posixpath

ROOT = "/srv/documents"


def folder_of(member_id):
    return posixpath.join(ROOT, str(int(member_id)))


def locate(member_id, name):
    folder = folder_of(member_id)
    path = posixpath.normpath(posixpath.join(folder, name))
    if not path.startswith(folder):
        raise PermissionError(name)
    return path
