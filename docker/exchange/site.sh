#!/bin/sh
# Plays a data steward for one round: run it, audit the outbox, and only then send it.
#
#   site.sh train|stack NAME URL STUDY EXCHANGE      in the site's own folder
set -eu
round=$1 name=$2 url=$3 study=$4 exchange=$5
printf '{"databases": [{"name": "%s", "source": "%s", "cdmSchema": "cdm", "simulated": true}]}\n' "$name" "$url" >databases.json
if [ "$round" = train ]; then
    omopstack train "$study" --databases databases.json --out results
else
    omopstack stack "$study" --databases databases.json --inbox "$exchange/train" --out results
fi
omopstack audit "results/$name/outbox"
mkdir -p "$exchange/$round"
rm -rf "${exchange:?}/$round/$name"
cp -r "results/$name/outbox" "$exchange/$round/$name"
