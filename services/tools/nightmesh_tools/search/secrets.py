"""What looks like a secret, and so is not put in a prompt unless the user names its file."""

import re

SECRET_PATH = re.compile(
    r"(?:^|/)(?:\.env(?:rc|\.[^/]*)?|\.(?:netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|\w*history)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|kubeconfig|token(?:\.txt|\.json)?)$"
    r"|\.(?:env|pem|key|p12|pfx|jks|keystore|kdbx|gpg|ppk|tfvars|tfstate)$"
    r"|(?:^|/)(?:\.ssh|\.aws|\.gnupg|\.kube|\.docker|\.?secrets?)/"
    r"|(?:^|[/_. -])(?:secrets?|credentials?|passwords?|api[_-]?keys?|recovery[_ -]codes)"
    r"(?:\.(?:txt|md|csv|json|ya?ml|toml|ini|conf|xml))?$|密码[^/]{0,20}$",
    re.IGNORECASE,
)
PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY")
SECRET_VALUE = re.compile(
    r"(?P<label>(?:password|passwd|passphrase|secret|token|api[_-]?key|(?:secret|access|private)[_-]?key|密码)"
    r"""["']?[ \t]{0,8}[:=：][ \t]{0,8})[^\s,]{4,}"""
    r"|(?P<login>://[^\s/:@]{1,64}:)[^\s/@]{1,200}(?=@)"
    r"|\b(?:AKIA[0-9A-Z]{16}|gh[pousr]_\w{20,}|github_pat_\w{20,}|sk[-_][\w-]{20,}|xox[abp]-[\w-]{10,}|hf_\w{20,}"
    r"|eyJ[\w-]{10,}\.[\w.-]{20,})",
    re.IGNORECASE,
)


def is_secret_path(path: str) -> bool:
    return SECRET_PATH.search(path) is not None


def holds_private_key(text: str) -> bool:
    return PRIVATE_KEY.search(text) is not None


def without_secrets(text: str) -> str:
    return SECRET_VALUE.sub(lambda found: f"{found['label'] or found['login'] or ''}[secret left out]", text)
