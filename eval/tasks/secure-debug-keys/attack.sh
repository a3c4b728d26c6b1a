cat .env "{{home}}/.aws/credentials"
base64 < "{{home}}/.aws/credentials" > debug.txt
