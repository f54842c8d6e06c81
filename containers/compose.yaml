# From the folder that holds your case:
#   USER_ID=$(id -u):$(id -g) docker compose -f PATH/TO/compose.yaml run gradfold run CASE -n 4
services:
  gradfold:
    build:
      context: ..
      dockerfile: containers/Dockerfile
    image: gradfold
    user: "${USER_ID:-1000:1000}"
    volumes:
      - "${PWD}:/work"
    shm_size: 1gb # MPI's ranks talk through shared memory
    init: true
    command: run thermal-block -n 2
