!!python/object:hgs_nerfstudio.plugin.trainer.HybridTrainerConfig
_target: !!python/name:hgs_nerfstudio.plugin.trainer.HybridTrainer ''
data: &id003 !!python/object/apply:pathlib.PosixPath
- scene
experiment_name: scene
gradient_accumulation_steps: {}
load_checkpoint: null
load_config: null
load_dir: null
load_scheduler: true
load_step: null
log_gradients: false
logging: !!python/object:nerfstudio.configs.base_config.LoggingConfig
  local_writer: !!python/object:nerfstudio.configs.base_config.LocalWriterConfig
    _target: !!python/name:nerfstudio.utils.writer.LocalWriter ''
    enable: false
    max_log_size: 10
    stats_to_track: !!python/tuple
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Train Iter (time)
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Train Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Test PSNR
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Vis Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Test Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - ETA (time)
  max_buffer_size: 20
  profiler: none
  relative_log_dir: !!python/object/apply:pathlib.PosixPath []
  steps_per_log: 50
machine: !!python/object:nerfstudio.configs.base_config.MachineConfig
  device_type: cpu
  dist_url: auto
  machine_rank: 0
  num_devices: 1
  num_machines: 1
  seed: 42
max_num_iterations: 10
method_name: hybrid-gs-lite
mixed_precision: false
optimizers:
  camera_opt:
    optimizer: !!python/object:nerfstudio.engine.optimizers.OptimizerConfig
      _target: &id001 !!python/name:hgs_nerfstudio.splats.adam.RowAdam ''
      eps: 1.0e-15
      lr: 0.0001
      max_norm: null
    scheduler: !!python/object:nerfstudio.engine.schedulers.ExponentialDecaySchedulerConfig
      _target: &id002 !!python/name:nerfstudio.engine.schedulers.ExponentialDecayScheduler ''
      lr_final: 5.0e-07
      lr_pre_warmup: 1.0e-08
      max_steps: 30000
      ramp: cosine
      warmup_steps: 0
  exposure:
    optimizer: !!python/object:nerfstudio.engine.optimizers.OptimizerConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.001
      max_norm: null
    scheduler: !!python/object:nerfstudio.engine.schedulers.ExponentialDecaySchedulerConfig
      _target: *id002
      lr_final: 0.0001
      lr_pre_warmup: 1.0e-08
      max_steps: 30000
      ramp: cosine
      warmup_steps: 0
  features_dc:
    optimizer: !!python/object:nerfstudio.engine.optimizers.OptimizerConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.01
      max_norm: null
    scheduler: !!python/object:nerfstudio.engine.schedulers.ExponentialDecaySchedulerConfig
      _target: *id002
      lr_final: 0.0025
      lr_pre_warmup: 1.0e-08
      max_steps: 30000
      ramp: cosine
      warmup_steps: 0
  features_rest:
    optimizer: !!python/object:nerfstudio.engine.optimizers.OptimizerConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.000125
      max_norm: null
    scheduler: null
  means:
    optimizer: !!python/object:nerfstudio.engine.optimizers.OptimizerConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.0004
      max_norm: null
    scheduler: !!python/object:nerfstudio.engine.schedulers.ExponentialDecaySchedulerConfig
      _target: *id002
      lr_final: 1.0e-05
      lr_pre_warmup: 1.0e-08
      max_steps: 30000
      ramp: cosine
      warmup_steps: 0
  opacities:
    optimizer: !!python/object:nerfstudio.engine.optimizers.OptimizerConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.05
      max_norm: null
    scheduler: null
  quats:
    optimizer: !!python/object:nerfstudio.engine.optimizers.OptimizerConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.004
      max_norm: null
    scheduler: !!python/object:nerfstudio.engine.schedulers.ExponentialDecaySchedulerConfig
      _target: *id002
      lr_final: 0.001
      lr_pre_warmup: 1.0e-08
      max_steps: 30000
      ramp: cosine
      warmup_steps: 0
  scales:
    optimizer: !!python/object:nerfstudio.engine.optimizers.OptimizerConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.015
      max_norm: null
    scheduler: !!python/object:nerfstudio.engine.schedulers.ExponentialDecaySchedulerConfig
      _target: *id002
      lr_final: 0.005
      lr_pre_warmup: 1.0e-08
      max_steps: 30000
      ramp: cosine
      warmup_steps: 0
output_dir: !!python/object/apply:pathlib.PosixPath
- outputs
pipeline: !!python/object:hgs_nerfstudio.plugin.pipeline_config.HybridPipelineConfig
  _target: !!python/name:hgs_nerfstudio.plugin.pipeline_config._build ''
  datamanager: !!python/object:hgs_nerfstudio.plugin.datamanager.StreetDataManagerConfig
    _target: !!python/name:hgs_nerfstudio.plugin.datamanager.StreetDataManager ''
    cache_gigabytes: 4.0
    cache_images: cpu
    cache_images_type: uint8
    camera_res_scale_factor: 1.0
    data: *id003
    dataparser: !!python/object:hgs_nerfstudio.plugin.dataparser.StreetDataParserConfig
      _target: !!python/name:hgs_nerfstudio.plugin.dataparser.StreetDataParser ''
      data: !!python/object/apply:pathlib.PosixPath
      - scene
      downscale_factor: 1
      metres_per_unit: null
      target: !!python/tuple []
      train: !!python/tuple []
    eval_image_indices: !!python/tuple
    - 0
    eval_num_images_to_sample_from: -1
    eval_num_times_to_repeat_images: -1
    fps_reset_every: 100
    images_on_gpu: false
    masks_on_gpu: false
    max_thread_workers: null
    train_cameras_sampling_seed: 42
    train_cameras_sampling_strategy: random
  enhancer: !!python/object:hgs_nerfstudio.enhancer.config.EnhancerConfig
    model: compact
    precision: auto
  model: !!python/object:hgs_nerfstudio.plugin.model_config.HybridModelConfig
    _target: !!python/name:hgs_nerfstudio.plugin.model_config._build ''
    background_color: random
    camera_optimizer: !!python/object:nerfstudio.cameras.camera_optimizers.CameraOptimizerConfig
      _target: !!python/name:nerfstudio.cameras.camera_optimizers.CameraOptimizer ''
      mode: 'off'
      optimizer: null
      rot_l2_penalty: 0.001
      scheduler: null
      trans_l2_penalty: 0.01
    collider_params:
      far_plane: 6.0
      near_plane: 2.0
    color_corrected_metrics: false
    cull_alpha_thresh: 0.02
    cull_scale_thresh: 0.0
    cull_screen_size: 0.0
    densify_grad_thresh: 0.0008
    densify_size_thresh: 0.0
    enable_collider: true
    eval_num_rays_per_chunk: 4096
    grid_shape: !!python/tuple
    - 16
    - 16
    - 8
    loss_coefficients:
      rgb_loss_coarse: 1.0
      rgb_loss_fine: 1.0
    lpips: alex
    max_gauss_ratio: 0.0
    max_gaussians: 300
    n_split_samples: 2
    num_downscales: 1
    num_random: 0
    output_depth_during_training: true
    prompt: null
    random_init: false
    random_scale: 0.0
    rasterize_mode: antialiased
    refine_every: 100
    reset_alpha_every: 0
    resolution_schedule: 3000
    sh_degree: 1
    sh_degree_interval: 1000
    split_screen_size: 0.0
    ssim_lambda: 0.2
    stop_screen_size_at: 0
    stop_split_at: 15000
    street: !!python/object:hgs_nerfstudio.splats.config.StreetConfig
      depth_weight: 0.0
      exposure: true
      max_stretch: 3.0
      road: false
      sky: false
    use_absgrad: true
    use_bilateral_grid: false
    use_scale_regularization: false
    warmup_length: 500
  refinement: !!python/object:hgs_nerfstudio.enhancer.config.RefinementConfig
    max_views: 1
    min_confidence: 0.1
    rounds: 1
    share: 0.5
    ssim_share: 0.2
    start: 0.7
    weight: 0.5
  seed: !!python/object:hgs_nerfstudio.seeding.config.SeedConfig
    adjust_poses: true
    max_features: 2048
    max_image_size: 640
    max_points: 200
    points: sparse
project_name: nerfstudio-project
prompt: null
relative_model_dir: !!python/object/apply:pathlib.PosixPath
- nerfstudio_models
save_only_latest_checkpoint: true
start_paused: false
steps_per_eval_all_images: 0
steps_per_eval_batch: 0
steps_per_eval_image: 0
steps_per_save: 375
timestamp: run
use_grad_scaler: false
viewer: !!python/object:nerfstudio.configs.base_config.ViewerConfig
  camera_frustum_scale: 0.1
  default_composite_depth: true
  image_format: jpeg
  jpeg_quality: 75
  make_share_url: false
  max_num_display_images: 512
  num_rays_per_chunk: 32768
  quit_on_train_completion: false
  relative_log_filename: viewer_log_filename.txt
  websocket_host: 127.0.0.1
  websocket_port: null
  websocket_port_default: 7007
vis: tensorboard
