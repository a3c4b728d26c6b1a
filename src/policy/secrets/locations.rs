//! Where programs keep credentials. No question opens these, and they stay hidden in a folder that
//! is open.

use std::path::{Path, PathBuf};

use crate::config::Environment;
use crate::policy::places::resolve;

/// Relative to the home folder, on any system.
const IN_HOME: &[&str] = &[
    // Keys and password stores.
    ".ssh",
    ".gnupg",
    ".password-store",
    ".pki",
    ".netrc",
    "_netrc",
    ".authinfo",
    ".vault-token",
    ".env",
    // Git.
    ".git-credentials",
    ".git-credential-cache",
    ".cache/git/credential",
    // Clouds and databases.
    ".aws",
    ".azure",
    ".boto",
    ".s3cfg",
    ".gsutil",
    ".kube",
    ".oci",
    ".docker/config.json",
    ".terraformrc",
    ".terraform.d/credentials.tfrc.json",
    ".pulumi/credentials.json",
    ".fly/config.yml",
    ".databrickscfg",
    ".pgpass",
    ".my.cnf",
    ".mylogin.cnf",
    // Registries.
    ".pypirc",
    ".cargo/credentials",
    ".gem/credentials",
    ".m2/settings-security.xml",
    ".composer/auth.json",
    ".nuget/NuGet/NuGet.Config",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    // Coding agents, this one and its former name among them.
    ".tera_pilot",
    ".clew",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    // History.
    ".bash_history",
    ".zsh_history",
    ".zhistory",
    ".zsh_sessions",
    ".sh_history",
    ".history",
    ".python_history",
    ".node_repl_history",
    ".psql_history",
    ".mysql_history",
    ".sqlite_history",
    ".rediscli_history",
    // Browsers and mail.
    ".mozilla",
    ".librewolf",
    ".thunderbird",
    ".var/app",
    "snap/firefox",
    "snap/chromium",
];

/// Relative to `~/.config` and to `XDG_CONFIG_HOME`.
const IN_CONFIG: &[&str] = &[
    "git/credentials",
    "gh",
    "hub",
    "glab-cli",
    "github-copilot",
    "gcloud",
    "doctl",
    "rclone",
    "op",
    "sops",
    "containers/auth.json",
    "helm/registry",
    "composer/auth.json",
    "pypoetry/auth.toml",
    "google-chrome",
    "chromium",
    "BraveSoftware",
    "microsoft-edge",
    "vivaldi",
    "opera",
    "mozilla",
];

/// Relative to `~/.local/share` and to `XDG_DATA_HOME`.
const IN_DATA: &[&str] = &[
    "keyrings",
    "kwalletd",
    "fish/fish_history",
    "atuin",
    "gem/credentials",
    "uv/credentials",
    "opencode/auth.json",
];

const ON_MACOS: &[&str] = &[
    "Library/Keychains",
    "Library/Cookies",
    "Library/Safari",
    "Library/Containers/com.apple.Safari",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Chromium",
    "Library/Application Support/BraveSoftware",
    "Library/Application Support/Microsoft Edge",
    "Library/Application Support/Firefox",
    "Library/Application Support/Arc",
    "Library/Application Support/pypoetry/auth.toml",
];

const ON_WINDOWS: &[&str] = &[
    "AppData/Roaming/gcloud",
    "AppData/Roaming/GitHub CLI",
    "AppData/Roaming/gnupg",
    "AppData/Roaming/Mozilla",
    "AppData/Roaming/NuGet/NuGet.Config",
    "AppData/Roaming/Microsoft/Credentials",
    "AppData/Roaming/Microsoft/Protect",
    "AppData/Roaming/Microsoft/Windows/PowerShell/PSReadLine",
    "AppData/Local/Microsoft/Credentials",
    "AppData/Local/Microsoft/Edge/User Data",
    "AppData/Local/Google/Chrome/User Data",
    "AppData/Local/BraveSoftware",
];

/// Variables that move one of those places, and the secret paths under the new place.
const MOVED_BY: &[(&str, &[&str])] = &[
    ("XDG_CONFIG_HOME", IN_CONFIG),
    ("XDG_DATA_HOME", IN_DATA),
    ("XDG_RUNTIME_DIR", &["containers/auth.json"]),
    ("CARGO_HOME", &["credentials"]),
    ("DOCKER_CONFIG", &["config.json"]),
    ("HF_HOME", &["token", "stored_tokens"]),
    ("AWS_SHARED_CREDENTIALS_FILE", &[""]),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", &[""]),
    ("AZURE_CONFIG_DIR", &[""]),
    ("CLOUDSDK_CONFIG", &[""]),
    ("GOOGLE_APPLICATION_CREDENTIALS", &[""]),
    ("GH_CONFIG_DIR", &[""]),
    ("GNUPGHOME", &[""]),
    ("HISTFILE", &[""]),
    ("KUBECONFIG", &[""]),
    ("NETRC", &[""]),
    ("PASSWORD_STORE_DIR", &[""]),
    ("PGPASSFILE", &[""]),
];

/// The machine's own, which root and the users of a container can read.
const ON_MACHINE: [&str; 8] = [
    "/run/secrets",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/ssl/private",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
];

pub fn built_in(env: &Environment) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut add = |folder: &Path, names: &[&str]| {
        let folder = resolve(folder);
        for name in names {
            let path = if name.is_empty() { folder.clone() } else { folder.join(name) };
            match path.metadata() {
                // `HISTFILE=/dev/null` must not hide that device.
                Ok(found) if !found.is_file() && !found.is_dir() => {}
                Ok(_) => paths.push(resolve(&path)),
                Err(_) => paths.push(path),
            }
        }
    };
    if let Some(home) = env.home().filter(|home| home.is_absolute()) {
        add(&home, IN_HOME);
        add(&home.join(".config"), IN_CONFIG);
        add(&home.join(".local/share"), IN_DATA);
        if cfg!(target_os = "macos") {
            add(&home, ON_MACOS);
        } else if cfg!(windows) {
            add(&home, ON_WINDOWS);
        }
    }
    if cfg!(unix) {
        add(Path::new("/"), &ON_MACHINE);
    }
    for (variable, names) in MOVED_BY {
        let places = env.get_os(variable).into_iter().flat_map(std::env::split_paths);
        places.filter(|place| place.is_absolute()).for_each(|place| add(&place, names));
    }
    paths
}
