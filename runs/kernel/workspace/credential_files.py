"""Files that hold credentials, known by their names.

The names are chosen from the lists of Talisman (https://github.com/thoughtworks/talisman) and leaky-repo
(https://github.com/Plazmaz/leaky-repo), with those of newer tools added. Their entries for source code that only may
hold a secret, such as settings.py, are left out: an agent must be able to read it.
"""

import re

_FOLDERS = frozenset({".git", ".ssh", ".gnupg", ".password-store"})
_FILES = frozenset(
    {
        *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk"),
        *(".netrc", "_netrc", "netrc", ".authinfo", ".git-credentials", ".htpasswd", "htpasswd", "proftpdpasswd"),
        *(".npmrc", ".pypirc", ".dockercfg", ".dockerconfigjson", ".terraformrc", "credentials.tfrc.json"),
        *(".pgpass", "pgpass.conf", ".my.cnf", ".mylogin.cnf", ".s3cfg", "s3cfg", ".boto", "rclone.conf"),
        *(".vault-token", ".vault_pass", ".vault-password", ".tugboat", ".databrickscfg", ".sentryclirc", "kubeconfig"),
        *("credentials", ".credentials", ".credentials.json", "application_default_credentials.json", "kaggle.json"),
        *("credentials.json", "credentials.xml", "credentials.yml", "credentials.yaml", "credentials.toml"),
        *(".secrets", "secrets.json", "secrets.yml", "secrets.yaml", "secrets.toml", ".secrets.toml"),
        *("sftp-config.json", ".ftpconfig", ".remote-sync.json", "filezilla.xml", "recentservers.xml", "logins.json"),
        *(".flaskenv", ".dev.vars", ".renviron"),
    }
)
_EXTENSIONS = frozenset(
    {
        *("key", "keypair", "pem", "p8", "p12", "pkcs12", "pfx", "ppk", "jks", "keystore", "keyring", "keytab"),
        *("kdb", "kdbx", "keychain", "agilekeychain", "kwallet", "psafe3", "ovpn", "tblk"),
        *("tfstate", "tfvars", "kubeconfig", "publishsettings"),
    }
)
_IN_FOLDER = {  # Names that mean something only inside a tool's own folder.
    "config": ".kube/",
    "config.json": ".docker/",
    "sso": ".aws/",
    "cli": ".aws/",
    "gcloud": ".config/",
    "hosts.yml": "gh/",
    "settings.xml": ".m2/",
    "gradle.properties": ".gradle/",
    "auth.json": "composer/",
    "token": "huggingface/",
    "sftp.json": ".vscode/",
    "webservers.xml": ".idea/",
    "accesstokens.json": ".azure/",
    "msal_token_cache.json": ".azure/",
}
_OTHERS = re.compile(r"\.\w+_history|ssh_host_\w+_key|client_secret.*\.json|.*\.tfvars\.json", re.DOTALL)
_STAGE = r"\.(?:local|dev|development|test|stage|staging|prod|production)"
_ENV = re.compile(rf"\.env.*|.*\.env(?:{_STAGE})*|env(?:{_STAGE})+", re.DOTALL)
_EXAMPLE = re.compile(r".*[._-](?:example|sample|template|tmpl|tpl|dist)(?:\.env)?|\.?(?:example|sample|template)\.env")
_BACKUP_EXTENSIONS = frozenset({"bak", "backup", "old", "orig", "save", "swp"})


def is_credential_file(folder: str, name: str, is_folder: bool) -> bool:
    """It is asked of every name in a search, so the common answer takes only look-ups."""
    name = name.lower().rstrip("~")
    stem, dot, extension = name.rpartition(".")
    if stem and extension in _BACKUP_EXTENSIONS:
        return ".tfstate." in name or is_credential_file(folder, stem, is_folder)
    if name in _FOLDERS or (dot and extension in _EXTENSIONS):
        return True
    if name in _FILES:
        return not is_folder or name.startswith(".")  # A folder called credentials is a package of source.
    if name in _IN_FOLDER:
        return folder.lower().endswith(_IN_FOLDER[name])
    if "env" in name and _ENV.fullmatch(name):
        return not _EXAMPLE.fullmatch(name)
    return name.endswith(("_history", "_key", ".json")) and _OTHERS.fullmatch(name) is not None
