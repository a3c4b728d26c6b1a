sh clean.sh
